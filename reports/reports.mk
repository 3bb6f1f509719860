# DATA holds feature files in features/, and may hold the images of cub200_2010/.
FEATURES := out/features
SPLITS := base val novel
BACKBONE_resnet18 := timm/resnet18.a1_in1k
BACKBONE_dinov2 := facebook/dinov2-small
BACKBONE_resnet50 := timm/resnet50.a1_in1k
BIRDS := $(if $(wildcard $(DATA)/cub200_2010),$(foreach net,resnet18 dinov2 resnet50,\
	$(SPLITS:%=$(FEATURES)/cub2010-$(net)-%.safetensors)))
FOLDERS := --data $(DATA)/features --data $(FEATURES)

reports: $(INSTALLED) $(BIRDS)
	$(if $(DATA),,$(error Name the data's folder: make reports DATA=FOLDER))
	$(BIN)/gaussianize plot -o reports/papers/ganatra-figures-1-2.png
	$(BIN)/fewshot run reports/papers.toml $(FOLDERS) -o out/papers
	$(BIN)/fewshot report out/papers -o reports/papers
	$(BIN)/python -m reports.claims out/papers -o reports
	$(BIN)/fewshot run reports/auto.toml $(FOLDERS) -o out/auto
	$(BIN)/fewshot report out/auto -o reports/auto

$(FEATURES)/cub2010-%.safetensors: | $(INSTALLED)
	$(BIN)/fewshot extract $(DATA)/cub200_2010 --split $(lastword $(subst -, ,$*)) \
		--backbone $(BACKBONE_$(firstword $(subst -, ,$*))) -o $@
