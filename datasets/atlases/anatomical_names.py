"""The region names of the anatomical atlases, by code."""

# AAL (Tzourio-Mazoyer et al., 2002). A paired region's code ends in 1 on the left, 2 on the right.
_PAIRED_REGIONS = """
200 Precentral 210 Frontal_Sup 211 Frontal_Sup_Orb 220 Frontal_Mid 221 Frontal_Mid_Orb
230 Frontal_Inf_Oper 231 Frontal_Inf_Tri 232 Frontal_Inf_Orb 233 Rolandic_Oper 240 Supp_Motor_Area
250 Olfactory 260 Frontal_Sup_Medial 261 Frontal_Med_Orb 270 Rectus 300 Insula 400 Cingulum_Ant
401 Cingulum_Mid 402 Cingulum_Post 410 Hippocampus 411 ParaHippocampal 420 Amygdala 500 Calcarine
501 Cuneus 502 Lingual 510 Occipital_Sup 520 Occipital_Mid 530 Occipital_Inf 540 Fusiform
600 Postcentral 610 Parietal_Sup 620 Parietal_Inf 621 SupraMarginal 622 Angular 630 Precuneus
640 Paracentral_Lobule 700 Caudate 701 Putamen 702 Pallidum 710 Thalamus 810 Heschl
811 Temporal_Sup 812 Temporal_Pole_Sup 820 Temporal_Mid 821 Temporal_Pole_Mid 830 Temporal_Inf
900 Cerebelum_Crus1 901 Cerebelum_Crus2 902 Cerebelum_3 903 Cerebelum_4_5 904 Cerebelum_6
905 Cerebelum_7b 906 Cerebelum_8 907 Cerebelum_9 908 Cerebelum_10"""
_VERMIS_LOBULES = ("1_2", "3", "4_5", "6", "7", "8", "9", "10")
AAL_NAMES = {
    f"{stem}{digit}": f"{name}_{side}"
    for stem, name in zip(_PAIRED_REGIONS.split()[::2], _PAIRED_REGIONS.split()[1::2], strict=True)
    for digit, side in ((1, "L"), (2, "R"))
} | {str(9100 + 10 * i): f"Vermis_{lobule}" for i, lobule in enumerate(_VERMIS_LOBULES)}

# Harvard-Oxford. In ABIDE's mask, cortical region n has the code 100 n + 1 on the right and
# 100 n + 2 on the left. Subcortical regions have FreeSurfer's codes.
_CORTICAL_REGIONS = """
Frontal_Pole Insula Frontal_Sup Frontal_Mid Frontal_Inf_Tri Frontal_Inf_Oper Precentral
Temporal_Pole Temporal_Sup_Ant Temporal_Sup_Post Temporal_Mid_Ant Temporal_Mid_Post
Temporal_Mid_TempOcc Temporal_Inf_Ant Temporal_Inf_Post Temporal_Inf_TempOcc Postcentral
Parietal_Sup Supramarginal_Ant Supramarginal_Post Angular Occipital_Lat_Sup Occipital_Lat_Inf
Intracalcarine Frontal_Medial Supp_Motor_Area Subcallosal Paracingulate Cingulate_Ant
Cingulate_Post Precuneus Cuneus Frontal_Orb Parahippocampal_Ant Parahippocampal_Post Lingual
Fusiform_Temporal_Ant Fusiform_Temporal_Post Fusiform_TempOcc Fusiform_Occipital Operculum_Frontal
Operculum_Central Operculum_Parietal Planum_Polare Heschl Planum_Temporale Supracalcarine
Occipital_Pole"""
_SUBCORTICAL_CODES = {  # left, right
    "Thalamus": (10, 49),
    "Caudate": (11, 50),
    "Putamen": (12, 51),
    "Pallidum": (13, 52),
    "Hippocampus": (17, 53),
    "Amygdala": (18, 54),
    "Accumbens": (26, 58),
}
_PAIRED_CODES = _SUBCORTICAL_CODES | {
    name: (100 * number + 2, 100 * number + 1)
    for number, name in enumerate(_CORTICAL_REGIONS.split(), 1)
}
_NAME_BY_CODE = {
    code: f"{name}_{side}"
    for name, codes in _PAIRED_CODES.items()
    for code, side in zip(codes, "LR", strict=True)
} | {3455: "Unlabelled_3455"}  # two stray voxels, for which ABIDE's files have a column
HARVARD_OXFORD_NAMES = {str(code): name for code, name in sorted(_NAME_BY_CODE.items())}
